"""Which candidate of a search is on screen, and which have been measured since the search."""

from dataclasses import dataclass, field, replace

from graphwright.pages.precision_parts.request import SearchRequest
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.passes import require_allowed
from graphwright.passes.driver import check_result
from graphwright.passes.precision.candidates import Candidate
from graphwright.passes.precision.quantize import Quantize
from graphwright.passes.precision.result import QuantizeResult
from graphwright.workspace.workspace import Workspace

_KEY = "precision.picking"


@dataclass(eq=False)
class Picking:
    space: Workspace
    request: SearchRequest
    search: QuantizeResult
    """As its job returned it."""
    result: QuantizeResult
    """The same, with what has been measured since."""
    number: int
    """Of the picked candidate."""
    checked: dict[int, QuantizeResult] = field(default_factory=dict)
    measuring: int | None = None

    @classmethod
    def of(cls, space: Workspace, request: SearchRequest, search: QuantizeResult) -> "Picking":
        found: Picking | None = space.transient.get(_KEY)
        if found is None or found.search is not search:
            best = search.chosen.number
            found = cls(space, request, search, search, best, {best: search})
            space.transient[_KEY] = found
        return found

    @property
    def picked(self) -> Candidate:
        return self.result.candidates[self.number]

    @property
    def made(self) -> QuantizeResult:
        """The search, with the picked candidate as its model."""
        if self.number in self.checked:
            return self.checked[self.number]
        return self.space.cached(self.search.with_candidate, self.search.candidates[self.number])

    @property
    def step(self) -> Quantize:
        return self._step_for(self.number)

    @property
    def must_be_measured(self) -> bool:
        """The search reads only the decoder that it chose through its cache."""
        is_unknown = not self.picked.is_measured or self.result.is_timed_by_token
        return is_unknown and self.number not in self.checked

    def pick(self, number: int) -> None:
        self.number = number

    def request_measurement(self) -> None:
        self.measuring = self.number

    def measure(self) -> None:
        """Draws the progress of the measurement that was asked for, or takes in its outcome."""
        if (number := self.measuring) is None:
            return
        step, label = self._step_for(number), f"Measuring candidate {number}"
        require_allowed(step)
        heavy = is_large(self.request.model)
        if found := run_job(label, _measured, step, self.search, number, heavy=heavy):
            self.checked[number], self.measuring = found, None
            own = self.search.candidates[number]
            if not own.is_measured:
                # The job's weights are copies, which would count as further ones. Its latency
                # is from another time than the original's, and so gives no speed-up.
                measured = replace(
                    found.chosen, weights=own.weights, model=own.model, latency=own.latency
                )
                outcome = self.result.outcome.with_measured(measured)
                self.result = replace(self.result, outcome=outcome)

    def _step_for(self, number: int) -> Quantize:
        taken = replace(self.search, chosen=self.search.candidates[number])
        return self.request.step.repeating(taken)


def _measured(step: Quantize, search: QuantizeResult, number: int) -> QuantizeResult:
    """The pass's check runs only a candidate that does not count as measured."""
    unmeasured = replace(search.candidates[number], is_measured=False)
    return check_result(step, search.with_candidate(unmeasured))
