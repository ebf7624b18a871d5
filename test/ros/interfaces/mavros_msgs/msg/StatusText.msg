uint8 ERROR=3
uint8 WARNING=4
uint8 INFO=6
std_msgs/Header header
uint8 severity
string text
