"""Who is calling: tokens, invitations, sign-ins and the certificate."""
