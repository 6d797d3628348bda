from dataclasses import replace

import pytest

from activemem import InputError
from activemem_schemas.invitation import Invitation

INVITATION = Invitation(("127.0.0.1", "localhost"), 7420, "0a" * 16, "b2" * 26)


def test_an_invitation_survives_being_quoted_and_wrapped_in_a_mail():
    text = str(INVITATION)
    assert Invitation.parse(f"activemem join \u201c{text[:60]}\r\n  {text[60:]}\u201d") == INVITATION


def test_one_that_was_cut_short_is_refused():
    with pytest.raises(InputError, match="not a whole invitation"):
        Invitation.parse(str(INVITATION)[:-1])


def test_other_servers_keep_their_ports_and_one_port_is_written_once():
    several = replace(INVITATION, others=(("b", 7420), ("localhost", 7420), ("c", 7421), ("d", 7421)))
    assert str(several).startswith("activemem://127.0.0.1,localhost,b:7420,c,d:7421/")
    assert Invitation.parse(str(several)).endpoints == several.endpoints
