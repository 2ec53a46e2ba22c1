"""Taking slides in, from the browser or from the server's folders."""
