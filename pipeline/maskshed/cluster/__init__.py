"""All that touches Ray. No other package imports it."""
