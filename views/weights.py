"""The histogram of a weight."""

from itertools import pairwise

from plotly import graph_objects as go

from graphwright.analysis.weights import WeightStatistics
from graphwright.views import palette


def histogram(found: WeightStatistics, *, dark: bool = False) -> go.Figure:
    """Counts are on a log scale, since it is the few outliers that decide how a weight rounds."""
    ranges = list(pairwise(found.edges))
    bars = go.Bar(
        x=[low / 2 + high / 2 for low, high in ranges],
        y=found.counts,
        customdata=ranges,
        marker_color=palette.BLUE.on(dark),
        hovertemplate="%{y:,} from %{customdata[0]:.3g} to %{customdata[1]:.3g}<extra></extra>",
    )
    return go.Figure(bars).update_layout(
        bargap=0.08,
        margin={"l": 8, "r": 8, "t": 4, "b": 8},
        xaxis={"fixedrange": True},
        yaxis={"type": "log", "dtick": 1, "tickformat": "~s", "fixedrange": True},
    )
