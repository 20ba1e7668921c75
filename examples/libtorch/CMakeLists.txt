cmake_minimum_required(VERSION 3.18)
project(convolve CXX)

find_package(Torch REQUIRED)
add_executable(convolve convolve.cpp)
target_link_libraries(convolve torch)
