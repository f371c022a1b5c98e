"""Evaluating models, checking data, and drawing both."""
