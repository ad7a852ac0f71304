from benchmarks.lookalikes import agreement, labelled_corpus


def test_best_matches_share_the_protocol_by_either_route(real_data):
    with labelled_corpus() as corpus:
        exact, indexed = corpus.matches(), corpus.matches(exact_rows=0)
        assert len(corpus.queries) > 400
        assert corpus.verdicts(exact)[0].mean() >= 0.8
        assert corpus.verdicts(indexed)[0].mean() >= 0.8
        assert agreement(indexed, exact) >= 0.9
