"""Records drawn from so few names and heights that they keep running into each other."""

from hypothesis import strategies as st

from tests.storage import rig

names = st.sampled_from(["p", "q", "r", "s", "t!", "u!"])
heights = st.integers(1, 4)
forks = st.sampled_from("ab")
logs = st.sampled_from([None, 1, 2])
chains = st.sampled_from([1, 1, 1, 10])

blocks = st.builds(
    rig.block,
    heights,
    st.lists(names, max_size=3, unique=True),
    fork=forks,
    chain=chains,
    logs=logs,
)
loose = st.builds(rig.loose, names, heights, fork=st.none() | forks, chain=chains, logs=logs)
traced = st.builds(rig.traced, blocks | loose)
tokens = st.builds(rig.token, st.sampled_from("xy"), st.sampled_from("AB"), chain=chains)
retractions = st.builds(rig.retract, heights, chains)
record_lists = st.lists(st.one_of(blocks, blocks, loose, retractions), min_size=4, max_size=12)
