"""Rollouts: a sweep whose episodes are forks of one saved run, from chosen calls."""
