mod episodes;
mod names;
mod oom;
mod window;
