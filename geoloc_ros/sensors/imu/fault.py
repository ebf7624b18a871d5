"""What is wrong with an IMU's samples."""


class ImuFault(Exception):
    """`cause` follows the IMU's name in a sentence, and `remedy` is an order. Neither ends in a full stop.

    It is not `certain` if the attitude may be what is wrong.
    """

    def __init__(self, cause: str, remedy: str, certain: bool = True) -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.certain = cause, remedy, certain


IF_OF_A_GIMBAL = "give airframe_yaw_deg, airframe_pitch_deg and airframe_roll_deg too if the angles are a gimbal's"


def of_another_body(cause: str) -> ImuFault:
    return ImuFault(cause, f"Check it, or {IF_OF_A_GIMBAL}", certain=False)
