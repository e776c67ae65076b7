"""The posterior error of a single sparse grid, and of Tasmanian's anisotropic refinement of it over the whole prior.

python benchmarks/grids.py
"""

import numpy as np
from learner import sample_directly
from problems import PROBLEMS

import hpcuq
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.mpi import Executor
from hpcuq.sampling.pilot_sample import draw_pilot_sample
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.sparse_grid import interpolate_outputs
from hpcuq.surrogate.tasmanian import import_tasmanian
from hpcuq.workflow.session import open_session


def main():
    for name, precision in (("bundled", 4), ("fifteen", 2)):
        study = hpcuq.Study(**PROBLEMS[name]())
        reference = sample_directly(PROBLEMS[name])
        priors = list(study.priors.values())
        grid = import_tasmanian().TasmanianSparseGrid()
        grid.makeGlobalGrid(len(priors), study.data.values.size, precision, "iptotal", "leja")
        grid.setDomainTransform(np.array([prior.grid_bounds for prior in priors]))
        with open_session(study, Executor(), None) as session:
            while grid.getNumLoaded() < 1000:
                grid.loadNeededValues(session.evaluate_points(grid.getNeededPoints(), "grid"))
                basis = PolynomialBasis.from_priors(priors, np.array(grid.getGlobalPolynomialSpace(True)))
                points = grid.getPoints()
                surrogate = interpolate_outputs(basis, points, session.get_stored_outputs(points))
                draws = draw_pilot_sample(TargetDistribution(study), surrogate, Executor(), [1]).posterior
                error = max(abs(draws.mean(axis=0) - reference.means) / reference.sds)
                print(f"{name}, {len(points)} points: mean off by {error:.2f} sd")
                grid.setAnisotropicRefinement("iptotal", len(points), 0)


if __name__ == "__main__":
    main()
