# What find_package(Roving) gives. Every path is relative to this file, so the installed tree may be moved.
#
#   Roving::roving         libabt.so.1 and its headers, for C and C++
#   Roving::fortran        The module `roving`, built with the project's own compiler, and the library. It is the
#                          component Fortran, and exists if that language is enabled first.
#   Roving_FORTRAN_SOURCE  The module's source

if(CMAKE_VERSION VERSION_LESS 3.16)
    set(Roving_FOUND FALSE)
    set(Roving_NOT_FOUND_MESSAGE "Roving needs CMake 3.16 or later")
    return()
endif()

function(_roving_define_targets)
    # The real path, since /lib is often a link to /usr/lib.
    get_filename_component(folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
    get_filename_component(prefix "${folder}/../../.." ABSOLUTE)
    set(Roving_FORTRAN_SOURCE "${prefix}/include/roving.f90" PARENT_SCOPE)

    if(NOT TARGET Roving::roving)
        add_library(Roving::roving SHARED IMPORTED)
        set_target_properties(Roving::roving PROPERTIES
            IMPORTED_LOCATION "${prefix}/lib/libabt.so.1"
            IMPORTED_SONAME libabt.so.1
            INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include")
    endif()

    # A compiled module suits only the compiler that made it, so each project builds its own.
    if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET Roving::fortran)
        set(modules "${CMAKE_CURRENT_BINARY_DIR}/roving_fortran_modules")
        file(MAKE_DIRECTORY "${modules}")
        add_library(roving_fortran STATIC EXCLUDE_FROM_ALL "${prefix}/include/roving.f90")
        set_target_properties(roving_fortran PROPERTIES Fortran_MODULE_DIRECTORY "${modules}" POSITION_INDEPENDENT_CODE ON)
        target_include_directories(roving_fortran INTERFACE "${modules}")
        target_link_libraries(roving_fortran PUBLIC Roving::roving)
        # Each ULT needs its own local arrays, and a large one must not step over the guard below its stack.
        target_compile_options(roving_fortran PUBLIC
            "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-frecursive;-fstack-clash-protection>")
        add_library(Roving::fortran ALIAS roving_fortran)
    endif()
endfunction()

_roving_define_targets()

if(TARGET Roving::fortran)
    set(Roving_Fortran_FOUND TRUE)
endif()
foreach(_roving_component IN LISTS Roving_FIND_COMPONENTS)
    if(Roving_FIND_REQUIRED_${_roving_component} AND NOT Roving_${_roving_component}_FOUND)
        set(Roving_FOUND FALSE)
        set(Roving_NOT_FOUND_MESSAGE
            "Roving cannot give ${_roving_component}: its one component is Fortran, which needs that language enabled first")
    endif()
endforeach()
unset(_roving_component)
