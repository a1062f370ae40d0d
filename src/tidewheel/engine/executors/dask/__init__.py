"""Attempts on a Dask cluster.

On each Dask worker a run has a *relay*, which starts an *agent*: a fresh process that imports the project and
runs attempts in a pool, as a local run does. Each step of an attempt is a Dask task, pinned to that worker, that
hands it to the agent and waits; quick attempts share one. An agent kills its attempts when its worker dies, when the
run's client has gone, or when it has not heard from the run for the grace period.
"""
