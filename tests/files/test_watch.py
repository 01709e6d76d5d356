from egressgate.files.watch import Watch, fingerprint


def reports(values, touch_at=None):
    """Poll once for each value, 125 ms apart on a fake clock. Gives the polls that reported."""
    watch = Watch(iter(values[0] + values).__next__)
    polls = []
    for n in range(len(values)):
        if n == touch_at:
            watch.touch()
        if watch.poll(n / 8):
            polls.append(n)
    return polls


def test_no_change_is_no_report():
    assert reports("aaaaaaaaaa") == []


def test_a_change_is_reported_once_after_half_a_second():
    assert reports("abbbbbbbbbbb") == [5]


def test_each_further_change_restarts_the_wait():
    assert reports("abbbbccccdddddd") == [13]


def test_a_change_that_is_undone_still_counts():
    assert reports("abaaaaaa") == [6]


def test_a_touch_reports_at_once_unless_a_write_is_under_way():
    assert reports("aaaaaaa", touch_at=0) == [0]
    assert reports("abbbbbb", touch_at=2) == [5]


def test_a_change_since_the_last_poll_shows():
    watch = Watch(iter("aab").__next__)
    assert [watch.is_unchanged(), watch.is_unchanged()] == [True, False]


def test_every_way_to_change_a_file_changes_its_fingerprint(tmp_path):
    link, first, second = (tmp_path / x for x in ("link", "first", "second"))
    link.symlink_to(first)
    seen = [fingerprint(link)]
    for change in (
        lambda: first.write_text("a"),
        lambda: first.write_text("bb"),
        lambda: (second.write_text("cc"), second.replace(first)),
        lambda: (second.write_text("dd"), link.unlink(), link.symlink_to(second)),
        second.unlink,
    ):
        change()
        assert fingerprint(link) == fingerprint(link) != seen[-1]
        seen.append(fingerprint(link))
