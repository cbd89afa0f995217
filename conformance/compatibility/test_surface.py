"""The public surface changes only on purpose, and only by growing."""

from conformance.compatibility.surface import PROMISED, facts

LISTED = PROMISED.read_text().splitlines()


def test_all_that_was_promised_is_still_there():
    assert sorted(set(LISTED) - set(facts())) == []


def test_nothing_has_become_public_unnoticed():
    advice = f"make it private, or promise it for ever by adding it to {PROMISED}"
    assert sorted(set(facts()) - set(LISTED)) == [], advice
