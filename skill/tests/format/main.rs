//! Tests of the skill format.

mod frontmatter;
mod fuzz;
