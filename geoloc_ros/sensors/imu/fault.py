"""What is wrong with an IMU's samples."""


class ImuFault(Exception):
    """`cause` follows the IMU's name in a sentence, and `remedy` is an order. Neither ends in a full stop.

    It is not `certain` if the attitude may be what is wrong.
    """

    def __init__(self, cause: str, remedy: str, certain: bool = True) -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.certain = cause, remedy, certain
