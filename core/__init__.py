"""Loading, saving, shapes, running and verifying: what every other layer stands on."""
