cmake_minimum_required(VERSION 3.20)
project(saxpy_core LANGUAGES CXX)

# cigen sets CUDAARCHS in a CUDA stack alone, and CMake takes the GPU targets from it.
if(DEFINED ENV{CUDAARCHS})
  enable_language(CUDA)
endif()

add_library(saxpy_core SHARED src/core.cpp)
target_compile_features(saxpy_core PRIVATE cxx_std_17)
target_include_directories(saxpy_core PRIVATE src/saxpy_core/include)

if(CMAKE_CUDA_COMPILER)
  target_sources(saxpy_core PRIVATE src/kernel.cu)
  target_compile_definitions(saxpy_core PRIVATE WITH_CUDA)
endif()

if("$ENV{USE_FAST_MATH}")
  target_compile_definitions(saxpy_core PRIVATE USE_FAST_MATH)
  target_compile_options(saxpy_core PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math>)
endif()

if("$ENV{USE_EXTENDED_PRECISION}")
  target_compile_definitions(saxpy_core PRIVATE USE_EXTENDED_PRECISION)
endif()

install(TARGETS saxpy_core LIBRARY DESTINATION saxpy_core/lib)
