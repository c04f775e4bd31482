cmake_minimum_required(VERSION 3.16)
project(app CXX)

find_package(Roving REQUIRED)
add_executable(app app.cpp)
target_compile_features(app PRIVATE cxx_std_17)
target_compile_options(app PRIVATE -Wall -Wextra -Werror)
target_link_libraries(app PRIVATE Roving::roving)
