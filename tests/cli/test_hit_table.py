from pathlib import Path

from earmark import Hit
from earmark.cli.hits import print_hits


def make_hit(name, score, *, context=1.0, length=1.0):
    factors = {"acoustic": score, "context": context, "length": length}
    return Hit(Path(name), score, 0, 1, factors, relevance=score * context * length)


def test_print_hits_explains_an_order_that_is_not_by_score(capsys):
    hits = [make_hit("a", 0.6), make_hit("b", 0.65, length=0.9), make_hit("c", 0.8, context=0.5)]
    print_hits("query", hits)
    _, header, first, second, third = capsys.readouterr().out.splitlines()
    assert header.split()[:2] == ["Relevance", "Score"]
    assert [line.split()[0] for line in (first, second, third)] == ["0.60", "0.59", "0.40"]
    assert "ranked lower" not in first
    assert "ranked lower: many events in the file" in second
    assert "ranked lower: unlike the other hits" in third


def test_print_hits_omits_the_relevance_if_the_scores_descend(capsys):
    print_hits("query", [make_hit("a", 0.9), make_hit("b", 0.7, context=0.5)])
    assert capsys.readouterr().out.splitlines()[1].split()[0] == "Score"
