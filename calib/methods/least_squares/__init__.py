"""The default method for calibration: model every output, then solve least squares on the model."""
