"""What browsers need of the server: the console's files, and a way to sign in that other sites cannot borrow."""

from activemem_server.browser import pages, sign_in
from activemem_server.browser.sessions import Sessions

ROUTERS = [pages.router, sign_in.router]

__all__ = ["ROUTERS", "Sessions"]
