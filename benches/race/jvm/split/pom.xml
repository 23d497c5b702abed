<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>terrace.race</groupId><artifactId>parent</artifactId><version>0</version></parent>
  <artifactId>split</artifactId>
  <packaging>jar</packaging>
  <dependencies>
    <dependency><groupId>com.alibaba.fastjson2</groupId><artifactId>fastjson2</artifactId><version>2.0.66</version></dependency>
  </dependencies>
</project>
