"""The colours of every picture, for the light and the dark theme.

The hues follow Okabe and Ito's set, which colour-blind readers can tell apart. No picture relies on
colour alone: a node also carries its operator, and a legend names each colour.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from graphwright.core.operators import contrib


@dataclass(frozen=True)
class Color:
    light: str
    dark: str

    def on(self, dark: bool) -> str:
        """As "#rrggbb"."""
        return self.dark if dark else self.light


BLUE = Color("#1f66b3", "#4d94e0")
ORANGE = Color("#e69f00", "#e8a928")
GREEN = Color("#00805f", "#2bb38c")
RED = Color("#c4500a", "#ee7f42")
PINK = Color("#cc79a7", "#d98fb9")
SKY = Color("#6cbdec", "#8fd0f5")
VIOLET = Color("#5f4bb0", "#a392ec")
YELLOW = Color("#ecdc55", "#e6da6a")
WINE = Color("#882255", "#b04a7d")
OLIVE = Color("#8f9433", "#a5aa4c")
SLATE = Color("#566378", "#5d6b82")
SAND = Color("#ecd9b0", "#6b5a36")
GREY = Color("#dde2ea", "#343b49")

BACKGROUND = Color("#fafbfd", "#11151c")
SURFACE = Color("#ffffff", "#1c222d")
BORDER = Color("#d3d9e3", "#364052")
TEXT = Color("#1b2230", "#e8ecf3")
MUTED = Color("#616d80", "#98a3b6")
EDGE = Color("#8d98aa", "#69758a")
FAINT_EDGE = Color("#bcc4d1", "#465064")
BAND = Color("#eef1f6", "#181e28")
ACCENT = Color("#2563eb", "#7db1ff")

ADDED = GREEN
REMOVED = RED
CHANGED = ORANGE

SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, VIOLET, YELLOW, WINE, OLIVE)
"""For things that differ in kind: streams, groups, the traces of a chart."""

RAMP = (
    Color("#fdf3d0", "#2b2f55"),
    Color("#f9c56b", "#6a3d84"),
    Color("#e8804a", "#b85277"),
    Color("#ad3a68", "#f08c4e"),
    Color("#4a1a6b", "#fbe08a"),
)
"""For amounts, from little to much. Lightness alone gives the order."""

CATEGORY_COLORS = {
    "Layer": BLUE,
    "Activation": RED,
    "Normalization": GREEN,
    "Pooling and reduction": SKY,
    "Arithmetic": SLATE,
    "Data movement": SAND,
    "Shape and constant": GREY,
    "Quantization": PINK,
    "Control flow": VIOLET,
    "Other": OLIVE,
}

_OPERATORS = {
    "Layer": """Attention Conv ConvInteger ConvTranspose DeformConv DFT Einsum GRU Gemm LSTM MatMul
        MatMulInteger QLinearConv QLinearMatMul RNN RotaryEmbedding STFT""",
    "Activation": """Celu Clip Elu Erf Gelu HardSigmoid HardSwish Hardmax LeakyRelu LogSoftmax Mish
        PRelu Relu Selu Shrink Sigmoid Softmax Softplus Softsign Swish Tanh ThresholdedRelu""",
    "Normalization": """BatchNormalization Dropout GroupNormalization InstanceNormalization LRN
        LayerNormalization LpNormalization MeanVarianceNormalization RMSNormalization
        SimplifiedLayerNormalization""",
    "Pooling and reduction": """ArgMax ArgMin AveragePool CumSum GlobalAveragePool GlobalLpPool
        GlobalMaxPool LpPool MaxPool MaxRoiPool MaxUnpool NonMaxSuppression ReduceL1 ReduceL2
        ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
        ReduceSumSquare RoiAlign TopK""",
    "Arithmetic": """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot
        BitwiseOr BitwiseXor Ceil Cos Cosh Div Equal Exp Floor Greater GreaterOrEqual IsInf IsNaN
        Less LessOrEqual Log Max Mean Min Mod Mul Neg Not Or Pow Reciprocal Round Sign Sin Sinh Sqrt
        Sub Sum Tan Where Xor""",
    "Data movement": """Col2Im Compress Concat DepthToSpace Expand Flatten Gather GatherElements
        GatherND GridSample NonZero OneHot Pad Reshape Resize ReverseSequence Scatter
        ScatterElements ScatterND Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze
        Upsample""",
    "Shape and constant": """Cast CastLike Constant ConstantOfShape EyeLike Identity Range Shape
        Size""",
    "Quantization": "DequantizeLinear DynamicQuantizeLinear QuantizeLinear",
    "Control flow": "If Loop Scan SequenceMap",
}
_CONTRIB_OPERATORS = {
    "Layer": """Attention DynamicQuantizeMatMul FusedConv FusedGemm FusedMatMul GroupQueryAttention
        MatMulBnb4 MatMulIntegerToFloat MatMulNBits MultiHeadAttention QAttention QGemm QLinearConv
        RotaryEmbedding TransposeMatMul""",
    "Activation": "BiasGelu FastGelu Gelu QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QuickGelu",
    "Normalization": """EmbedLayerNormalization QEmbedLayerNormalization SkipLayerNormalization
        SkipSimplifiedLayerNormalization""",
    "Pooling and reduction": "NhwcMaxPool QLinearAveragePool QLinearGlobalAveragePool",
    "Arithmetic": "QLinearAdd QLinearMul QLinearWhere",
    "Data movement": "GatherBlockQuantized QLinearConcat",
    "Quantization": "DequantizeLinear QuantizeLinear",
}
_CATEGORY = {
    **{op: category for category, ops in _OPERATORS.items() for op in ops.split()},
    **{op: category for category, ops in _CONTRIB_OPERATORS.items() for op in contrib(ops)},
}


def category_of(op: str) -> str:
    """A key of `CATEGORY_COLORS`, for a `Node.op`."""
    return _CATEGORY.get(op, "Other")


def operator_color(op: str) -> Color:
    return CATEGORY_COLORS[category_of(op)]


def most_telling(ops: Iterable[str]) -> str:
    """The operator that best sums up several: a layer says more than the arithmetic around it."""
    order = list(CATEGORY_COLORS)
    return min(ops, key=lambda op: order.index(category_of(op)))


def series_color(index: int) -> Color:
    return SERIES[index % len(SERIES)]


def ramp_color(share: float) -> Color:
    """The colour of an amount between 0 and 1."""
    place = min(max(share, 0.0), 1.0) * (len(RAMP) - 1)
    index = min(int(place), len(RAMP) - 2)
    low, high, rest = RAMP[index], RAMP[index + 1], place - index
    return Color(mix(low.light, high.light, rest), mix(low.dark, high.dark, rest))


@lru_cache(maxsize=256)
def tint(color: Color) -> Color:
    """A wash of the colour, on which boxes and text stay readable."""
    return Color(mix(BACKGROUND.light, color.light, 0.16), mix(BACKGROUND.dark, color.dark, 0.22))


def mix(first: str, second: str, share: float) -> str:
    """`first`, moved by `share` of the way to `second`."""
    pairs = zip(bytes.fromhex(first[1:]), bytes.fromhex(second[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in pairs).hex()


def text_on(fill: str) -> str:
    """Black or white, whichever reads better on a fill."""
    red, green, blue = ((channel / 255) ** 2.2 for channel in bytes.fromhex(fill[1:]))
    return "#0b0e14" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.19 else "#ffffff"
