"""Concrete sizes for dynamic axes: those that the user gave, and small ones for the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

from graphwright.core.errors import InputError, one_line, unknown_name
from graphwright.core.limits import MAX_RANK
from graphwright.core.model import Model
from graphwright.core.shapes.infer import infer_shapes, input_dims
from graphwright.runtime.inputs.axes import Axes, study_axes
from graphwright.runtime.inputs.supplied import (
    Inputs,
    Trial,
    read_inputs,
    require_shape_fits,
    unknown_input,
)

Dims = Mapping[str, int] | None
Shapes = Mapping[str, Sequence[int]] | None

_LENGTH = 16
_IMAGE = 224
_LARGEST_SIZE = (1 << 63) - 1


@dataclass(frozen=True)
class Sizes:
    symbols: Mapping[str, int]
    """By the names of `input_dims`, where an anonymous axis is "x[0]"."""
    shapes: Mapping[str, tuple[int, ...]]
    """Of each input whose every axis has a size."""
    picked: tuple[str, ...] = ()
    """The symbols whose size we chose."""

    def describe(self) -> str:
        """As "batch=8, length=16 (picked length; set with --dim)"."""
        text = describe_symbols(self.symbols)
        if not self.picked:
            return text
        which = "" if len(self.picked) == len(self.symbols) else f" {', '.join(self.picked)}"
        return f"{text} (picked{which}; set with --dim)"

    def to_json(self) -> dict[str, object]:
        return {
            "dims": dict(self.symbols),
            "shapes": {name: list(shape) for name, shape in self.shapes.items()},
            "picked": list(self.picked),
        }


def parse_dim(text: str) -> tuple[str, int]:
    name, _, size = (part.strip() for part in text.rpartition("="))
    if not (name and size.isdecimal()):
        raise InputError(f"{text!r} should read like batch=8")
    return name, int(size)


def parse_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, listed = (part.strip() for part in text.rpartition("="))
    sizes = listed.strip("[]()").lower().replace("x", " ").replace(",", " ").split()
    if not (name and all(size.isdecimal() for size in sizes)):
        raise InputError(f"{text!r} should read like input=1,3,224,224")
    return name, tuple(map(int, sizes))


def describe_symbols(symbols: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in symbols.items())


def choose_sizes(
    model: Model, dims: Dims = None, shapes: Shapes = None, inputs: Inputs = ()
) -> Sizes:
    """Bind what is given, the first set of `inputs` included, and pick the rest. Nothing runs."""
    given = given_sizes(model, dims, shapes, inputs)
    picked = tuple(name for name in symbol_names(model) if name not in given.symbols)
    if not picked:
        return given
    axes = study_axes(model, infer_shapes(model))
    symbols = axes.completed({name: _small_size(axes, name) for name in axes.names}, given.symbols)
    return Sizes(symbols, {**bound_shapes(model, symbols), **given.shapes}, picked)


def given_sizes(
    model: Model, dims: Dims = None, shapes: Shapes = None, inputs: Inputs = ()
) -> Sizes:
    """Only what the user has bound, checked against the model and against itself."""
    declared, names = input_dims(model), symbol_names(model)
    stated = _checked_shapes(model, shapes or {})
    symbols = {}
    for name, size in (dims or {}).items():
        if name not in names:
            known = one_line(", ".join(map(repr, names)) or "no dynamic axes", 150)
            raise unknown_name("dimension", name, names, f"the model has {known}")
        symbols[name] = _checked_size(name, size)
    for name, shape in stated.items():
        for dim, size in zip(declared[name] or (), shape, strict=False):
            if isinstance(dim, str) and symbols.setdefault(dim, size) != size:
                raise InputError(
                    f"the dimension {dim!r} cannot be both {symbols[dim]} and, "
                    f"as in the shape of {name!r}, {size}"
                )
    for trial in read_inputs(model, inputs)[:1]:
        require_agreement(model, Sizes(symbols, stated), trial)
        fed = trial.shapes
        stated.update(fed)
        # Real inputs may give one name two sizes: ONNX Runtime allows it, and exporters rely on it.
        for name, shape in reversed(fed.items()):
            pairs = zip(declared[name] or (), shape, strict=False)
            symbols.update((dim, size) for dim, size in pairs if isinstance(dim, str))
    ordered = {name: symbols[name] for name in names if name in symbols}
    return Sizes(ordered, {**bound_shapes(model, ordered), **stated})


def require_agreement(model: Model, given: Sizes, trial: Trial) -> None:
    """Real inputs must have the sizes that were asked for."""
    declared = input_dims(model)
    for name, shape in trial.shapes.items():
        asked = [given.symbols.get(d) if isinstance(d, str) else d for d in declared[name] or ()]
        for axis, size in enumerate(given.shapes.get(name, asked)):
            if size is not None and shape[axis : axis + 1] != (size,):
                raise InputError(
                    f"cannot use {trial.label}: {name!r} has the shape {list(shape)}, "
                    f"but its axis {axis} was set to {size}"
                )


def symbol_names(model: Model) -> list[str]:
    every = (dim for dims in input_dims(model).values() for dim in dims or ())
    return list(dict.fromkeys(dim for dim in every if isinstance(dim, str)))


def bound_shapes(model: Model, symbols: Mapping[str, int]) -> dict[str, tuple[int, ...]]:
    return {
        name: tuple(symbols[dim] if isinstance(dim, str) else dim for dim in dims)
        for name, dims in input_dims(model).items()
        if dims is not None and all(isinstance(dim, int) or dim in symbols for dim in dims)
    }


def _small_size(axes: Axes, name: str) -> int:
    if name in axes.image:
        unit = axes.units[name]
        return -(-_IMAGE // unit) * unit
    if name in axes.units:
        return max(_LENGTH, 2 * axes.units[name])
    return 1 if name in axes.batch else _LENGTH


def _checked_shapes(
    model: Model, shapes: Mapping[str, Sequence[int]]
) -> dict[str, tuple[int, ...]]:
    ports = {port.name: port for port in model.graph.inputs}
    checked = {}
    for name, shape in shapes.items():
        if name not in ports:
            raise unknown_input(model, name)
        if not ports[name].dtype:
            raise InputError(f"the input {name!r} is not a tensor, so it has no shape")
        if len(shape) > MAX_RANK:
            raise InputError(f"the shape of {name!r} may have at most {MAX_RANK} axes")
        checked[name] = tuple(_checked_size(name, size) for size in shape)
        require_shape_fits(ports[name], checked[name])
    return checked


def _checked_size(name: str, size: object) -> int:
    if not isinstance(size, Integral) or not 0 <= int(size) <= _LARGEST_SIZE:
        raise InputError(f"{size!r} cannot be a size of {name!r}: give a whole number from 0")
    return int(size)
