"""The faces that Python programs see: functions on arrays, and scikit-learn estimators."""
