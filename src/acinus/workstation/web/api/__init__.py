"""The JSON API. Each route opens a transaction and calls one function of the layers below."""
