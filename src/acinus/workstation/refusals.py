"""Why a request is not carried out. Any other UsageError means that its content is wrong."""

from acinus.errors import UsageError


class RefusalError(UsageError):
    status: int
    """Its HTTP status."""


class LoginError(RefusalError):
    status = 401


class ForbiddenError(RefusalError):
    status = 403


class NotFoundError(RefusalError):
    status = 404


class ConflictError(RefusalError):
    """The request does not fit what is stored."""

    status = 409


class StaleError(ConflictError):
    """What the person was looking at has changed since."""


class TooLargeError(RefusalError):
    status = 413


class ThrottledError(RefusalError):
    status = 429


class NoRoomError(RefusalError):
    status = 507
