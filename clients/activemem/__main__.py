"""`python -m activemem join INVITATION`, for a machine that has the client without the `activemem` command."""

import argparse
import asyncio
import sys

from activemem import ActiveMemError, Profile, join

parser = argparse.ArgumentParser("python -m activemem", description="Use the memory on another machine from now on.")
parser.add_argument("command", choices=["join"])
parser.add_argument("invitation", help="what `activemem invite` printed, or - for standard input")

if __name__ == "__main__":
    invitation = parser.parse_args().invitation
    try:
        Profile.saved()  # a damaged one must come to light before the invitation is spent
        profile, joined = asyncio.run(join(sys.stdin.read() if invitation == "-" else invitation))
        if notice := profile.adopt():
            print(notice, file=sys.stderr)
    except (ActiveMemError, OSError) as error:
        sys.exit(str(error))
    print(f"Joined the memory at {profile.url} as {joined.name}, which may {joined.spelled}.")
