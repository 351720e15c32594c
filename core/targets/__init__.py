"""Targets: which nodes a device can run. The presets are the TOML files in this folder."""

from graphwright.core.targets.load import TargetSource, load_target, parse_target, preset_paths
from graphwright.core.targets.target import Rejection, Target

__all__ = ["Rejection", "Target", "TargetSource", "load_target", "parse_target", "preset_paths"]
