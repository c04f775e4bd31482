cmake_minimum_required(VERSION 3.16)
project(app Fortran)

find_package(Roving REQUIRED COMPONENTS Fortran)
# As a dependency of the project might.
find_package(Roving REQUIRED)
if(NOT EXISTS "${Roving_FORTRAN_SOURCE}")
    message(FATAL_ERROR "The module's source is not at ${Roving_FORTRAN_SOURCE}")
endif()

# It fails unless the target passes on -frecursive.
add_executable(app ../../ults.f90)
target_link_libraries(app PRIVATE Roving::fortran)
