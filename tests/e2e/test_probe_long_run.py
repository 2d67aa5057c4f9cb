"""What a server meets after days: the probe's budget or its room has run out."""


def test_an_update_does_not_forget_a_second_stream(probe):
    result = probe("many_updates layers=4 attention_us=300")
    assert result.said("late_twins") == 0
    assert result.report["kernel_count"] == result.truth("count").total()


def test_graphs_of_ever_new_shapes_leave_room_for_names(probe):
    probe(f"many_shapes kernel={'k' * 1000}", budget=0).assert_counts()


def test_streams_that_come_and_go_bring_no_more_samples(probe):
    steady = probe("many_streams churn=0").total("stamps")
    probe.truth_file.unlink()
    assert probe("many_streams churn=1").total("stamps") < 1.25 * steady
