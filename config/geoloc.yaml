# Copy this file, edit it, and give it to localize.launch.py as params:=FILE. docs/topics.md has every parameter.
/**/localizer:
  ros__parameters:
    image_topic: camera/image_raw
    # All zeros is a camera that looks straight down, with the image's top toward the nose.
    mount_yaw_deg: 0.0
    mount_pitch_deg: 0.0
    mount_roll_deg: 0.0
    lever_arm_m: [0.0, 0.0, 0.0]  # from the IMU to the camera: forward, right, down. Give each a decimal point

/**/autopilot_bridge:
  ros__parameters:
    route: hil_gps  # gps_input for ArduPilot
    system_id: 1
