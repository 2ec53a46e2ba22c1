"""The review workstation: from an imported slide to a signed report, with an audit trail."""
