from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from couq_dist.engine.cluster.capacity import fits
from couq_dist.engine.cluster.resources import TrialResources

nodes = st.fixed_dictionaries({"CPU": st.integers(0, 6), "GPU": st.integers(0, 2)})
layouts = st.builds(
    TrialResources, st.integers(1, 4), st.integers(0, 4), st.sampled_from([0, 0.25, 1])
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(layouts, st.lists(nodes, min_size=1, max_size=3))
def test_a_trial_fits_exactly_when_some_placement_holds_it(layout, shapes):
    bundles = layout.bundles()

    def holds(placement):
        return all(
            sum(b.get(name, 0) for b, at in zip(bundles, placement, strict=True) if at == node)
            <= shape[name]
            for (node, shape), name in product(enumerate(shapes), ["CPU", "GPU"])
        )

    placements = product(range(len(shapes)), repeat=len(bundles))
    assert fits(bundles, shapes) == any(map(holds, placements))
