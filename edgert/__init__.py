"""An exact, small and fast runtime for TFLite models."""
