# Machine code also serves the later cards of its generation, and the PTX serves all after sm_90.
set(HOTLOOP_PORTABLE_ARCHITECTURES "70-real;75-real;80-real;90;100-real;120-real" CACHE STRING
  "What to build for where no usable GPU is in sight, less those that nvcc does not know")

# Chooses the GPUs of this machine. One that is newer than nvcc gets PTX, which its driver compiles.
function(choose_cuda_architectures nvcc result)
  execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE listed)
  string(REGEX MATCHALL "[0-9]+" known "${listed}")
  list(FILTER known EXCLUDE REGEX "^[1-6].$")  # the kernels need sm_70
  list(SORT known COMPARE NATURAL)

  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE capabilities RESULT_VARIABLE status ERROR_QUIET)
  set(cards "")
  if(status EQUAL 0)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" cards "${capabilities}")
    string(REPLACE "." "" cards "${cards}")
  endif()

  set(chosen "")
  foreach(card IN LISTS cards)
    set(nearest "")
    foreach(code IN LISTS known)
      if(code EQUAL card)
        set(nearest ${code})
      elseif(code LESS card)
        set(nearest ${code}-virtual)
      endif()
    endforeach()
    if(NOT nearest)
      message(STATUS "hotloop: sm_${card} is too old for the CUDA kernels or for this nvcc")
    endif()
    list(APPEND chosen ${nearest})
  endforeach()

  if(NOT chosen)
    foreach(architecture IN LISTS HOTLOOP_PORTABLE_ARCHITECTURES)
      string(REGEX MATCH "[0-9]+" code ${architecture})
      if(code IN_LIST known)
        list(APPEND chosen ${architecture})
      endif()
    endforeach()
  endif()
  list(REMOVE_DUPLICATES chosen)
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()
