std_msgs/Header header
uint8 fix_type
int32 lat
int32 lon
uint16 eph
uint32 h_acc
