from egressgate.files.watch import Watch, fingerprint


def watching(values):
    """One file, whose fingerprint is each of the values in turn."""
    fingerprints = iter(values)
    return Watch(lambda: ["file"], lambda _: next(fingerprints))


def reports(values, touch_at=None):
    """Poll once for each value, 125 ms apart on a fake clock. Gives the polls that reported."""
    watch = watching(values[0] + values)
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


def test_a_touch_reports_at_once():
    assert reports("aaaaaaa", touch_at=0) == [0]
    assert reports("abbbbbb", touch_at=2) == [2, 5]


def test_a_change_since_the_last_poll_shows():
    watch = watching("aab")
    assert [watch.is_settled("file"), watch.is_settled("file")] == [True, False]


def test_a_file_that_keeps_changing_holds_up_no_other():
    files = {"busy": 0, "calm": 0}
    watch = Watch(lambda: files, files.get)
    files["calm"] = 1
    for now in (0, 0.25):
        files["busy"] += 1
        assert not watch.poll(now)
    assert watch.poll(0.5)
    assert (watch.is_settled("calm"), watch.is_settled("busy")) == (True, False)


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
