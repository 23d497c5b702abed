/// It also stands in for C's `malloc`, which is where librdkafka spends much of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    terrace::cli::main()
}
