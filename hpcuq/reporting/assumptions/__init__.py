"""What a calibration assumed, in words. Everything is derived from `posterior.h5`, of any format."""
