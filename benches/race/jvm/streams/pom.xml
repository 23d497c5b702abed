<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>terrace.race</groupId><artifactId>parent</artifactId><version>0</version></parent>
  <artifactId>streams</artifactId>
  <packaging>jar</packaging>
  <dependencies>
    <dependency><groupId>terrace.race</groupId><artifactId>split</artifactId><version>0</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-streams</artifactId><version>${kafka.version}</version></dependency>
  </dependencies>
</project>
