"""Identifiers of the independent random streams of a study.

A generator is seeded with `[study seed, stream identifier, *counters]`, never with the MPI rank. Changing a value
changes the draws and the design points of every study, so add new identifiers and keep the existing ones.
"""

WARMUP_STREAM = 1  # the particles of the warm-up
CHAIN_START_STREAM = 2  # the initial positions of the chains
CHAIN_STEP_STREAM = 3  # the Metropolis-Hastings steps, per group of chains and block of steps
REFIT_STREAM = 4  # a repetition of the warm-up, from the draws of chains that disagree
TRUNCATION_STREAM = 8  # the search for posterior mass where a directly called model fails

INITIAL_DESIGN_STREAM = 11  # the Latin hypercube that supplements the sparse grid
PILOT_SAMPLE_STREAM = 12  # pilot samples of the surrogate's posterior
ACQUISITION_STREAM = 13  # the selection of acquisition and validation points
PREDICTION_STREAM = 14  # posterior predictive draws and cross-validation
EVIDENCE_STREAM = 15  # bridge sampling
SNAPSHOT_STREAM = 16  # further draws of the experiments' values, for the pointwise log likelihood
