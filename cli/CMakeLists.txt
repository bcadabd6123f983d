# Objects of their own, so that the tests can link the same code against faulty collectives.
add_library(plait_cli_objects OBJECT
  args.c info.c main.c ranktable.c run.c
  bench/collectives.c bench/command.c bench/measure.c bench/reference.c bench/report.c
  bench/rank.c bench/sweep.c
  bench/kv.c bench/kv_command.c bench/kv_socket.c
  bench/matmul.c bench/matmul_command.c
  trace/command.c trace/diagnose.c trace/dump.c trace/files.c trace/job.c trace/perfetto.c
  trace/pickle.c trace/torch.c trace/words.c
  launch/bind.c launch/descendants.c launch/dropins.c launch/environment.c launch/join_file.c
  launch/launch.c
  launch/lines.c launch/output.c launch/restarts.c launch/signals.c launch/start.c
  launch/supervise.c launch/topology.c)
target_include_directories(plait_cli_objects PUBLIC .)
target_link_libraries(plait_cli_objects PUBLIC plait PkgConfig::JANSSON Threads::Threads ${CMAKE_DL_LIBS})

add_executable(plait_cli)
target_link_libraries(plait_cli PRIVATE plait_cli_objects)
set_target_properties(plait_cli PROPERTIES OUTPUT_NAME plait)
