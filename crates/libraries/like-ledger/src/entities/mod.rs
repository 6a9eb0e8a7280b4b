pub mod action;
pub mod partition;
pub mod setting;
pub mod sink;
