std_msgs/Header header
uint16 flags
geometry_msgs/Quaternion q
