from activemem_server.index.vocabulary import names_in


def test_a_rare_name_is_found_among_many_usual_ones_that_it_starts_or_ends_like():
    usual = '<a.b xy="1"><c xy="2"/></a.b>' * 10_000
    rare = '<a.bc x="1" xyz="1" wxy="1"><aXb/><a/></a.bc>'
    assert names_in(usual + rare + usual) == {"a.b", "c", "xy", "a.bc", "x", "xyz", "wxy", "aXb", "a"}
