cmake_minimum_required(VERSION 3.22)

set(CMAKE_CUDA_ARCHITECTURES "")
separate_arguments(archs UNIX_COMMAND "${TORCH_CUDA_ARCH_LIST}")
foreach(arch IN LISTS archs)
  # One digit before the dot, as in old PyTorch. patches/sample/ mends this for Thor.
  if(NOT arch MATCHES "^([0-9])\\.([0-9][af]?)(\\+PTX)?$")
    message(FATAL_ERROR "Unknown CUDA Architecture Name ${arch}")
  endif()
  list(APPEND CMAKE_CUDA_ARCHITECTURES "${CMAKE_MATCH_1}${CMAKE_MATCH_2}-real")
  if(CMAKE_MATCH_3)
    list(APPEND CMAKE_CUDA_ARCHITECTURES "${CMAKE_MATCH_1}${CMAKE_MATCH_2}-virtual")
  endif()
endforeach()

project(sample LANGUAGES CXX CUDA)

add_library(_C MODULE src/module.cpp src/saxpy.cu)
set_target_properties(_C PROPERTIES PREFIX "" CUDA_RUNTIME_LIBRARY Static)
# Only this file sees Python, so another Python compiles nothing else again.
set_source_files_properties(src/module.cpp PROPERTIES INCLUDE_DIRECTORIES "${PYTHON_HEADERS}")
