"""`--auto`: every setting that was not given, chosen by validation on the training rows."""
