"""Thresholds as scikit-learn estimators. Nothing else imports scikit-learn."""
