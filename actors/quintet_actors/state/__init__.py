"""The frozen values that a run is made of."""
