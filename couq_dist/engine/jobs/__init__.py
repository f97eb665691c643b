"""Sweeps as jobs, through a cluster's dashboard."""
